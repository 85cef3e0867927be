"""Whether probe checks show that an endpoint has changed. See docs/methods/probes.md."""
