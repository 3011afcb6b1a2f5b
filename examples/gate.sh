#!/bin/sh
# Fail if the agent is less reliable than when counts.json was committed. The first run writes that file.
#
# sh examples/gate.sh examples/eval_tasks.yaml --upstream URL -- sh examples/eval_agent.sh

if [ -e counts.json ]; then step=--against; else step=--save-counts; fi
exec surefoot eval --k 5 --arm control "$step" counts.json --markdown "${GITHUB_STEP_SUMMARY:-summary.md}" "$@"
