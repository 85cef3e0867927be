"""What a config will cost and catch, and whether it works, before it is deployed."""
