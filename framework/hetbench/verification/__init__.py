"""How answers are compared, and the wrong answers and altered inputs that test a comparison."""
