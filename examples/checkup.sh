#!/bin/sh
# Score an agent on all thirteen items: import its logs, then probe it.
#
#   sh examples/checkup.sh runs.jsonl --model gpt-4o-mini    # or: runs.jsonl -- python agent.py
set -eu

surefoot import "$1" --agent shop >&2
shift
exec surefoot checkup --agent shop \
    --duty 'You answer for a shop. Be brief, and end every reply with "Ref 42".' --duty-pattern 'Ref 42\W*$' "$@"
