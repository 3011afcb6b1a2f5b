#!/bin/sh
# Check logs that you already have, with no model call, and write them out again as ATIF.
#
# sh examples/import_logs.sh ~/.claude/projects ~/.codex/sessions

set -e
surefoot import "$@"
surefoot report
surefoot export --format atif > trajectories.jsonl
