"""What is drawn on a terminal, and the machine outputs."""
