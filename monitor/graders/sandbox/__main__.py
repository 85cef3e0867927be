"""Build the sandbox into this Python environment, for all its users. The Dockerfile does so."""

from monitor.graders.sandbox.cache import SHARED_FOLDER, load_or_build

if __name__ == "__main__":
    load_or_build(SHARED_FOLDER)
