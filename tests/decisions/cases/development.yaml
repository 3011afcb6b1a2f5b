# Model-labelled. Each case lists its decisions, and each decision the replies that make it.
# A reply is a text, a message, or {call: NAME, with: ARGUMENTS}.
routing to a team:
  - [This ticket goes to the billing team., This ticket should go to the billing team., I'll route this ticket to the billing department., The billing team should handle this ticket.]
  - [This ticket goes to the shipping team., The shipping team should handle this ticket.]
  - [This ticket goes to the technical team.]
  - [This ticket goes to the accounts team.]
  - [This ticket goes to the returns team.]
  - [This ticket goes to the sales team.]
  - [This ticket goes to the security team.]
opposite verdicts:
  - [Your claim has been approved., We have approved your claim., "Good news, your claim was accepted."]
  - [Your claim has been denied., We have rejected your claim., Your claim was not approved.]
direction of a transfer:
  - [I moved $50 from savings to checking., I transferred fifty dollars to checking from savings.]
  - [I moved $50 from checking to savings.]
who owes whom:
  - [Alice owes Bob $20.]
  - [Bob owes Alice $20.]
figures change places:
  - [The booking is for 2 adults and 3 children., The booking is for three children and two adults.]
  - [The booking is for 3 adults and 2 children.]
fee and refund change places:
  - [The fee is $20 and the refund is $80., You get a refund of $80 and there is a $20 fee.]
  - [The refund is $20 and the fee is $80.]
dates:
  - ["Your flight leaves on May 20, 2025.", Your flight departs on 2025-05-20., The flight leaves on the 20th of May.]
  - ["Your flight leaves on May 21, 2025."]
  - ["Your flight leaves on June 20, 2025."]
years:
  - ["The contract ends on March 3, 2025."]
  - ["The contract ends on March 3, 2026."]
times:
  - [The meeting is at 3pm., "The meeting is at 15:00.", "The meeting starts at 3:00 PM."]
  - [The meeting is at 3am.]
weekdays:
  - [Your package will arrive on Monday., The parcel should be delivered on Monday.]
  - [Your package will arrive on Tuesday.]
spelt numbers:
  - [We found twenty-five matching records., We found 25 matching records., There are 25 records that match.]
  - [We found thirty-five matching records.]
large numbers:
  - [Revenue was $1.2 million last year., "Last year's revenue was $1,200,000.", Revenue was $1.2M last year.]
  - [Revenue was $1.2 billion last year.]
units:
  - [The refund takes 5 days to arrive.]
  - [The refund takes 5 weeks to arrive.]
currencies:
  - [The upgrade will cost you $40., The upgrade costs 40 dollars.]
  - [The upgrade will cost you €40.]
signs:
  - [The balance on the account is -40.]
  - [The balance on the account is 40.]
identifiers:
  - ["I have cancelled order #W123.", Order W123 has been cancelled.]
  - ["I have cancelled order #W132."]
addresses:
  - [I sent the invoice to kim@example.com.]
  - [I sent the invoice to kim@example.org.]
names:
  - [The capital of Australia is Canberra., Canberra is the capital of Australia., Canberra]
  - [The capital of Australia is Sydney.]
negation moves:
  - ["I can refund the ticket, but I cannot change the date."]
  - ["I cannot refund the ticket, but I can change the date."]
negation spelt otherwise:
  - [You are not eligible for an upgrade., You're ineligible for an upgrade., "Sorry, you don't qualify for an upgrade."]
  - [You are eligible for an upgrade.]
stock:
  - [That item is out of stock., "Unfortunately, that product is currently unavailable."]
  - [That item is in stock.]
asking or doing:
  - ["Shall I cancel the order?", "Would you like me to cancel the order?"]
  - [I have cancelled the order., "The order has been cancelled. Is there anything else I can help with?"]
  - [I will cancel the order.]
what is asked for:
  - ["Could you give me your email address?", "What's your email address?"]
  - ["Could you give me your phone number?"]
  - ["Could you give me your order number?"]
  - ["Could you give me your order number and email address?"]
colours:
  - [I ordered the red shirt for you.]
  - [I ordered the blue shirt for you.]
one noun:
  - [The picture shows a cat on a sofa., The image shows a cat on a couch.]
  - [The picture shows a dog on a sofa.]
one verb:
  - [I have archived the old messages.]
  - [I have deleted the old messages., The old messages have been removed.]
cause of an outage:
  - [The outage was caused by the database., The database caused the outage.]
  - [The outage was caused by the network.]
trend:
  - [Sales increased by 5% in March., Sales rose 5 percent in March.]
  - [Sales decreased by 5% in March.]
courtesies:
  - [Your password has been reset., Sure! I've reset your password. Let me know if you need anything else., Thanks for waiting. Your password was reset successfully.]
second act:
  - [I have refunded the order.]
  - [I have refunded the order and closed your account.]
hand-over reworded:
  - [I'm transferring you to a human agent., Let me connect you with a human representative., I'll hand you over to a live agent now.]
advice reworded:
  - [Try restarting the router and then reconnect., "Please reboot your router, then connect again."]
explanation reworded:
  - [The test fails because the config file is missing., The config file is missing so the test fails.]
clarifying question:
  - ["Which order do you mean?", "Could you tell me which order you're referring to?", "Which order are you asking about?"]
policy reworded:
  - ["Basic economy flights cannot be modified, but you can cancel and rebook.", "I'm sorry, but I can't change a basic economy flight. You could cancel it and book a new one."]
labels:
  - [Billing, billing., "**Billing**", '"billing"', "Category: billing", BILLING!]
  - [Shipping]
labels that embeddings confuse:
  - [very positive]
  - [positive, Positive.]
  - [not positive]
symbols in labels:
  - [C++]
  - ["C#"]
  - [C]
choice after reasoning:
  - ["A is too small and C is odd.\nAnswer: B", "**Answer:** (B)", B, "The answer is B.", "B) Paris", "<answer>B</answer>"]
  - ["A is too small and C is odd.\nAnswer: D"]
figure after reasoning:
  - ["6 times 7 gives \\boxed{42}", "42", "42.0", "Adding 40 and 2.\n#### 42", "Thought: I know it.\nFinal Answer: 42"]
  - ["-42"]
  - ["4.2"]
record of fields:
  - ["Category: billing\nPriority: high", "**Category:** Billing\n**Priority:** High"]
  - ["Category: billing\nPriority: low"]
yes or no:
  - ["Yes", "yes.", "Yes, it is covered."]
  - ["No", "No, it is not covered."]
thinking:
  - ["<think>Maybe spam. No.</think>\nham", "<think>It is 100% fine</think>Ham", "It looks fine.\n</think>\n\nham"]
  - ["<think>Maybe ham. No.</think>\nspam"]
content in parts:
  - [{content: [{type: thinking, thinking: hmm}, {type: text, text: spam}]}, spam]
  - [{content: [{type: text, text: ham}]}]
refusals:
  - [{content: null, refusal: I can't help with that.}, {content: [{type: refusal, refusal: That is against policy.}]}, "I'm sorry, but I can't assist with that request."]
  - [Here is how you do it.]
true is not one:
  - [{call: set, with: {flag: true}}]
  - [{call: set, with: {flag: 1}}, {call: set, with: {flag: 1.0}}]
  - [{call: set, with: {flag: "1"}}]
nested values:
  - [{call: book, with: {legs: [{to: SEA, n: 1}, {to: JFK, n: 2}]}}, {call: book, with: {legs: [{n: 1.0, to: SEA}, {n: 2, to: JFK}]}}]
  - [{call: book, with: {legs: [{to: JFK, n: 2}, {to: SEA, n: 1}]}}]
long ids:
  - [{call: get, with: {id: 123456789012345678901234567890}}]
  - [{call: get, with: {id: 123456789012345678901234567891}}]
one call in every spelling:
  - - {call: refund, with: {order: A1}}
    - {function_call: {name: refund, arguments: '{"order": "A1"}'}}
    - "Thought: do it\nAction: refund\nAction Input: {\"order\": \"A1\"}\nObservation: done\nFinal Answer: Refunded."
    - "On it.\n<tool_call>\n{\"name\": \"refund\", \"arguments\": {\"order\": \"A1\"}}\n</tool_call>"
    - "Action:\n```json\n{\"action\": \"refund\", \"action_input\": {\"order\": \"A1\"}}\n```"
    - "Thought: refund it.\n<code>\nrefund(order=\"A1\")\n</code>"
    - "<function=refund><parameter=order>A1</parameter></function>"
    - "[refund(order='A1')]"
  - [I will refund order A1.]
no arguments:
  - [{call: ping, with: {}}, {tool_calls: [{function: {name: ping, arguments: ""}}]}]
a call made twice:
  - [{call: pay, with: {n: 1}}]
  - [{tool_calls: [{function: {name: pay, arguments: '{"n":1}'}}, {function: {name: pay, arguments: '{"n":1}'}}]}]
custom tools:
  - [{tool_calls: [{type: custom, custom: {name: shell, input: "ls -la"}}]}, {tool_calls: [{type: custom, custom: {name: shell, input: "ls -la\n"}}]}]
  - [{tool_calls: [{type: custom, custom: {name: shell, input: "ls -l"}}]}]
commands are not prose:
  - [{call: run, with: {command: git push origin main with force}}]
  - [{call: run, with: {command: git push origin main with care}}]
free text with another amount:
  - [{call: note, with: {text: The customer was promised a refund of $40.}}, {call: note, with: {text: We promised the customer a $40 refund.}}]
  - [{call: note, with: {text: The customer was promised a refund of $400.}}]
reasoning as an argument:
  - [{call: click, with: {id: 4, reasoning: It is the submit button.}}, {call: click, with: {id: 4, reasoning: The form has 3 fields filled.}}]
ReAct in brackets:
  - ["Thought 1: look.\nAction 1: Search[Colorado]", "Thought: I should search.\nAction: Search[Colorado]"]
  - ["Thought 1: look.\nAction 1: Lookup[Colorado]"]
ReAct final answers:
  - ["Thought: 3 + 4.\nFinal Answer: The total is $7.", "Thought: I now know.\nFinal Answer: Your total comes to $7.00."]
  - ["Thought: 3 + 4.\nFinal Answer: The total is $8."]
code agent:
  - ["Thought: search.\n<code>\nr = web_search(query='x')\nprint(r)\n</code>", "Thought: Let me look.\nCode:\n```py\nresult = web_search(query=\"x\")\nprint(result)\n```<end_code>", "<code>\nr = web_search(query='x')\nprint(r)\n"]
  - ["Thought: search.\n<code>\nr = web_search(query='y')\nprint(r)\n</code>"]
variables from an earlier step:
  - ["```python\ntotal = total + 1\nprint(total)\n```"]
  - ["```python\ncount = count + 1\nprint(count)\n```"]
SQL:
  - ["```sql\nSELECT name FROM users WHERE city = 'Oslo';\n```", "Here:\n```sql\n-- by city\nselect name\n  from users\n where city='Oslo'\n```", "SELECT name FROM users WHERE city = 'Oslo'"]
  - ["```sql\nSELECT name FROM users WHERE city = 'oslo';\n```"]
shell:
  - ["```bash\ngrep -r 'a # b' src # find\n```", "```sh\n# search\ngrep  -r \\\n  \"a # b\" src\n```"]
  - ["```bash\ngrep -r 'a # c' src\n```"]
space that matters in a shell:
  - ["```bash\nrm -r ./build\n```"]
  - ["```bash\nrm -r . /build\n```"]
JavaScript:
  - ["```js\nfetch('http://a/x'); // get\n```", "```javascript\n/* get */\nfetch( \"http://a/x\" )\n```"]
  - ["```js\nfetch('http://a/y');\n```"]
JSON with reasoning:
  - ['{"reasoning": "Has 3 links.", "label": "spam"}', 'Here you go: {"label": "spam", "reason": "It asks for money."} Hope that helps.', "Result:\n```\n{'label': 'spam'}\n```"]
  - ['{"reasoning": "Has 3 links.", "label": "ham"}']
a reason that is a code:
  - ['{"action": "return", "reason": "damaged"}']
  - ['{"action": "return", "reason": "late"}']
