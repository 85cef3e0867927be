#!/bin/sh
# Has the real tools write the fixtures into out/. See ../README.md.
export LOCAL_BASE_URL=http://127.0.0.1:8765/v1 LOCAL_API_KEY=not-a-real-key INSPECT_CACHE_DIR=cache
mkdir -p out
python3 model_server.py 8765 & server=$!

tests() {
    name=$1; shift
    pytest -q -p no:cacheprovider --junitxml "out/$name" "$@"
}
tests pytest.xml checks.py
INTERRUPT=1 tests pytest-interrupted.xml checks.py -k "capital or last"
tests pytest-uncollected.xml checks.py uncollectable.py --tb=line

log() {
    name=$1; task=$2; shift 2
    $WITHIN inspect eval "tasks.py@$task" --model openai-api/local/small --display none \
        --no-fail-on-error --log-dir logs --log-format "${name##*.}" "$@"
    mv logs/*."${name##*.}" "out/$name"
}
log capitals.eval capitals --epochs 2
log capitals-backwards.json capitals -T backwards=true
log capitals-edited.eval capitals -T "system=Be kind." --limit 2
log capitals-large.eval capitals --model openai-api/local/large --limit 1
log choices-1.eval choices
log choices-2.eval choices -T seed=5
log judged.eval judged
inspect eval tasks.py@choices tasks.py@cached --model openai-api/local/small --display none \
    --log-dir out/two-tasks
rm -r cache
log cached.eval cached
log cached.eval cached
WITHIN="timeout -s INT 15" log cancelled.eval slow

evaluate() {
    name=$1; shift
    $WITHIN promptfoo eval --no-table -o "out/$name" "$@"
}
evaluate promptfoo.json -c capitals.yaml --no-cache --repeat 2
evaluate promptfoo-cached.json -c capitals.yaml --filter-first-n 2
evaluate promptfoo-cached.json -c capitals.yaml --filter-first-n 2
evaluate promptfoo-matrix.json -c matrix.yaml --no-cache
WITHIN="timeout -s INT 12" evaluate unwritten.json -c slow.yaml --no-cache -j 1
promptfoo export eval latest -o out/promptfoo-interrupted.json

kill $server
python3 scrub.py out
