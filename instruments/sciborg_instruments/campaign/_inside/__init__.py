"""What runs inside the sandbox. It imports nothing of this project."""
