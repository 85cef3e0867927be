apiVersion: v2
name: driftbell
description: Tells a team when the model behind an endpoint has got worse.
version: 0.1.0
appVersion: "0.1.0"
