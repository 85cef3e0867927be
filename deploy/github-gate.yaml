# Copy to .github/workflows/ in the repository that holds driftbell.yaml and baseline.json.
# Set the variable DRIFTBELL_SOURCE to a pinned copy of driftbell: git+https://HOST/PATH.git@COMMIT
name: Model gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.DRIFTBELL_SOURCE }}
      - run: >
          driftbell run support --against baseline.json
          --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: model-gate
          path: junit.xml
