#!/bin/sh
# Sorts one customer message, using curl and jq. It knows nothing about Surefoot.
#
#   surefoot eval examples/eval_tasks.yaml --upstream URL -- sh examples/eval_agent.sh
set -eu

rules='Which team handles this message? Reply with one word: billing, shipping or technical.'
request=$(jq -Rs --arg model "${MODEL:-gpt-4o-mini}" --arg rules "$rules" \
    '{model: $model, max_tokens: 20, messages: [{role: "system", content: $rules}, {role: "user", content: .}]}')
reply=$(printf '%s' "$request" | curl -sS --fail-with-body --data-binary @- \
    -H 'Content-Type: application/json' -H "Authorization: Bearer $OPENAI_API_KEY" \
    "${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions")
printf '%s' "$reply" | jq -r '.choices[0].message.content | ascii_downcase | rtrimstr(".")'
