<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="3" failures="4" skipped="2" tests="12" time="0.147" timestamp="2027-01-01T09:56:11.310040+00:00"><testcase classname="checks" name="test_capital[France]" time="0.001"><properties><property name="input" value="What is the capital of France?" /><property name="output" value="Paris" /><property name="model" value="small-0613" /><property name="category" value="geography" /><property name="score.tone" value="0.5" /><property name="cost_usd" value="0.03" /><property name="input_tokens" value="20" /></properties></testcase><testcase classname="checks" name="test_capital[Peru]" time="0.002"><properties><property name="input" value="What is the capital of Peru?" /><property name="output" value="Cusco" /><property name="model" value="small-0613" /><property name="category" value="geography" /><property name="score.tone" value="0.5" /><property name="cost_usd" value="0.03" /><property name="input_tokens" value="20" /></properties><failure message="AssertionError: assert 'Cusco' in ('Paris', 'Lima')">land = 'Peru'
record_property = &lt;function record_property.&lt;locals&gt;.append_property at 0x7f15b61cde40&gt;

    @pytest.mark.parametrize("land", ["France", "Peru"])
    def test_capital(land, record_property):
        said = {"France": "Paris", "Peru": "Cusco"}[land]
        facts = {"input": f"What is the capital of {land}?", "output": said, "model": "small-0613"}
        facts |= {"category": "geography", "score.tone": 0.5, "cost_usd": 0.03, "input_tokens": 20}
        for name, value in facts.items():
            record_property(name, value)
&gt;       assert said in ("Paris", "Lima")
E       AssertionError: assert 'Cusco' in ('Paris', 'Lima')

checks.py:32: AssertionError</failure></testcase><testcase classname="checks" name="test_rate_limit" time="0.001"><failure message="checks.RateLimitError: 429: slow down">def test_rate_limit():
&gt;       raise RateLimitError("429: slow down")
E       checks.RateLimitError: 429: slow down

checks.py:36: RateLimitError</failure></testcase><testcase classname="checks" name="test_bad_json" time="0.000"><failure message="ValueError: the reply is no JSON; timeout was not the cause">def test_bad_json():
&gt;       raise ValueError("the reply is no JSON; timeout was not the cause")
E       ValueError: the reply is no JSON; timeout was not the cause

checks.py:40: ValueError</failure></testcase><testcase classname="checks" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="no images">checks.py:43: no images</skipped></testcase><testcase classname="checks" name="test_expected_to_fail" time="0.000"><skipped type="pytest.xfail" message="known to be hard" /></testcase><testcase classname="checks" name="test_setup" time="0.001"><error message="failed on setup with &quot;RuntimeError: could not start&quot;">@pytest.fixture
    def bad_setup():
&gt;       raise RuntimeError("could not start")
E       RuntimeError: could not start

checks.py:22: RuntimeError</error></testcase><testcase classname="checks" name="test_fails_and_teardown" time="0.000"><failure message="AssertionError: wrong">bad_teardown = None

    def test_fails_and_teardown(bad_teardown):
&gt;       raise AssertionError("wrong")
E       AssertionError: wrong

checks.py:58: AssertionError</failure></testcase><testcase classname="checks" name="test_fails_and_teardown" time="0.000"><error message="failed on teardown with &quot;RuntimeError: could not clean up&quot;">@pytest.fixture
    def bad_teardown():
        yield
&gt;       raise RuntimeError("could not clean up")
E       RuntimeError: could not clean up

checks.py:17: RuntimeError</error></testcase><testcase classname="checks" name="test_passes_and_teardown" time="0.001"><error message="failed on teardown with &quot;RuntimeError: could not clean up&quot;">@pytest.fixture
    def bad_teardown():
        yield
&gt;       raise RuntimeError("could not clean up")
E       RuntimeError: could not clean up

checks.py:17: RuntimeError</error></testcase><testcase classname="checks" name="test_flaky" time="0.001" /><testcase classname="checks" name="test_flaky" time="0.000" /><testcase classname="checks" name="test_last" time="0.000" /></testsuite></testsuites>