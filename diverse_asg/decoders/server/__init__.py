"""The user's own vision-language model, behind a server that speaks the OpenAI chat API."""
