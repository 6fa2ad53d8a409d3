"""What Q-learning converges to, and how well values on features can fit."""
