"""Reading, fingerprinting and generating eval sets."""
