"""Whether a test failed because its call did, as far as its exception shows."""

import re

MAX_LINE = 1000
EXCEPTION = re.compile(r"[\w.$]+(?=:|$)")
ASSERTION = re.compile(
    r"(?i)[\w.$]*(assert|expectation|comparisonfailure)|(Error: )?expect|Failed: (?!Timeout [>(])"
)
FAILED_CALL = re.compile(
    r"Connect(ion\w*)?(Error|Exception)|Time[dD]?[oO]ut(?!Expired)|DeadlineExceeded|RateLimit|Throttl"
    r"|TooManyRequests|ResourceExhausted|(API|Api|HTTP|Http)(Status)?(Error|Exception)"
    r"|Authentication|Unauthori[sz]ed|PermissionDenied|ServerError|ServiceUnavailable|Overloaded"
    r"|BadGateway|ClientResponseError|RemoteProtocolError|(Server|Remote)Disconnected|UnknownHost"
    r"|URLError|\b(Read|Write|SSL|Socket|ChunkedEncoding)(Error|Exception)|IncompleteRead"
    r"|^(openai|anthropic|litellm)\.[\w.]*(BadRequest|NotFound)Error"
)
# JavaScript's clients mostly throw a plain Error.
FAILED_CALL_WORDS = re.compile(
    r"(?i)connection (error|refused|reset)|fetch failed|socket hang up|request timed out"
    r"|too many requests|rate limit (exceeded|reached)|\bE(CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND)"
    r"|(^Error:|error code:|status code) (401|403|429|5\d\d)\b"
)
TEST_TIMEOUT = re.compile(r'(Error: )?thrown: "Exceeded timeout|Failed: Timeout [>(]')
CLASS_NAME = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b")
QUOTED = re.compile(r"""(?<!\w)(['"`]).*?(\1|$)""")
# Only `raise ... from`. An exception during the handling of another may come of a retry's reply.
PYTHON_CHAIN = re.compile(r"(?m)^The above exception was the .*")
OF_A_REPLY = re.compile(r"(Value|Key|Index|Attribute|Syntax|Name|Validation|Decode)Error$")
PYTEST_EXCEPTION = re.compile(r"(?m)^E +(\S.*)")
CAUSE = re.compile(r"(?m)^(?:Caused by| *\[cause\]): (.*)")


def is_failed_call(kind: str, message: str, traceback: str) -> bool:
    """Any other exception may come of a bad reply, as when it cannot be parsed."""
    headline = (message.strip() or traceback.strip()).partition("\n")[0]
    if ASSERTION.match(kind[:MAX_LINE]) or ASSERTION.match(headline[:MAX_LINE]):
        return False
    lines = headline, *_causes(traceback)
    return bool(FAILED_CALL.search(kind[:MAX_LINE])) or any(map(_names_failed_call, lines))


def _causes(traceback: str) -> list[str]:
    """The first line of each chained exception, and no line of source."""
    found = CAUSE.findall(traceback)
    for part in PYTHON_CHAIN.split(traceback)[:-1]:
        marked = PYTEST_EXCEPTION.search(part)
        found.append(marked[1] if marked else part.rstrip().rpartition("\n")[2])
    return found


def _names_failed_call(line: str) -> bool:
    line = line[:MAX_LINE]
    if ASSERTION.match(line):
        return False
    words = QUOTED.sub("", line)  # what is quoted may be the reply
    named = EXCEPTION.match(line)
    if named and OF_A_REPLY.search(named[0]):  # whose message may hold the reply, unquoted
        return False
    names = named[0] if named else "", *CLASS_NAME.findall(words)
    is_said = TEST_TIMEOUT.match(line) or FAILED_CALL_WORDS.search(words)
    return bool(is_said) or any(map(FAILED_CALL.search, names))
