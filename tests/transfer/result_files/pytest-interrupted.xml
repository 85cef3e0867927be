<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="0" tests="2" time="0.249" timestamp="2027-01-01T09:56:12.507027+00:00"><testcase classname="checks" name="test_capital[France]" time="0.001"><properties><property name="input" value="What is the capital of France?" /><property name="output" value="Paris" /><property name="model" value="small-0613" /><property name="category" value="geography" /><property name="score.tone" value="0.5" /><property name="cost_usd" value="0.03" /><property name="input_tokens" value="20" /></properties></testcase><testcase classname="checks" name="test_capital[Peru]" time="0.001"><properties><property name="input" value="What is the capital of Peru?" /><property name="output" value="Cusco" /><property name="model" value="small-0613" /><property name="category" value="geography" /><property name="score.tone" value="0.5" /><property name="cost_usd" value="0.03" /><property name="input_tokens" value="20" /></properties><failure message="AssertionError: assert 'Cusco' in ('Paris', 'Lima')">land = 'Peru'
record_property = &lt;function record_property.&lt;locals&gt;.append_property at 0x7f1c3d4ca160&gt;

    @pytest.mark.parametrize("land", ["France", "Peru"])
    def test_capital(land, record_property):
        said = {"France": "Paris", "Peru": "Cusco"}[land]
        facts = {"input": f"What is the capital of {land}?", "output": said, "model": "small-0613"}
        facts |= {"category": "geography", "score.tone": 0.5, "cost_usd": 0.03, "input_tokens": 20}
        for name, value in facts.items():
            record_property(name, value)
&gt;       assert said in ("Paris", "Lima")
E       AssertionError: assert 'Cusco' in ('Paris', 'Lima')

checks.py:32: AssertionError</failure></testcase><testcase time="0.000" /></testsuite></testsuites>