"""ASG2Caption and the parts that IANR adds. Equation numbers are those of the paper that a class names."""
