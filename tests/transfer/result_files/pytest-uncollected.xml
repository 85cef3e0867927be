<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="1" time="0.175" timestamp="2027-01-01T09:56:13.804773+00:00"><testcase classname="" name="uncollectable" time="0.000"><error message="collection failure">ImportError while importing test module 'uncollectable.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
uncollectable.py:1: in &lt;module&gt;
    import a_module_that_is_missing  # noqa: F401
    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   ModuleNotFoundError: No module named 'a_module_that_is_missing'</error></testcase></testsuite></testsuites>