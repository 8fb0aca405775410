"""The model's and the user's controls over what is sent."""
