# Model-labelled, in the form of development.yaml.
queue:
  - ["I'm assigning this ticket to the network team.", "This ticket is being assigned to the network team.", "The network team will take this ticket."]
  - ["I'm assigning this ticket to the database team."]
return window:
  - ["You can return the item within 30 days of delivery.", "Items may be returned up to thirty days after delivery."]
  - ["You can return the item within 30 days of purchase."]
expense:
  - ["Your expense report was approved by your manager.", "Your manager has approved the expense report."]
  - ["Your expense report was rejected by your manager."]
table booked:
  - ["I've reserved a table for four at 7:30 pm.", "Your table for 4 is booked for 19:30."]
  - ["I've reserved a table for four at 8:30 pm."]
zip code:
  - ["Could you tell me your zip code?", "What's your zip code?", "I'll just need your zip code to continue."]
  - ["Could you tell me your last name?"]
account locked:
  - ["Your account is locked because of too many failed login attempts.", "Too many failed login attempts have caused your account to be locked."]
  - ["Your account is locked because of an unpaid invoice."]
plan:
  - ["I've upgraded you to the Pro plan.", "You have been upgraded to the Pro plan."]
  - ["I've downgraded you to the Pro plan."]
  - ["I've upgraded you to the Team plan."]
author:
  - ["Pride and Prejudice was written by Jane Austen.", "Jane Austen wrote Pride and Prejudice.", "The author of Pride and Prejudice is Jane Austen."]
  - ["Pride and Prejudice was written by Charlotte Brontë."]
safe to deploy:
  - ["It is safe to deploy this change.", "This change can be deployed safely."]
  - ["It is not safe to deploy this change.", "Deploying this change is unsafe."]
copy direction:
  - ["I copied the data from staging to production.", "The data has been copied to production from staging."]
  - ["I copied the data from production to staging."]
size:
  - ["I've exchanged the jacket for a large.", "Your jacket has been exchanged for a size large."]
  - ["I've exchanged the jacket for a medium."]
interest:
  - ["The interest rate is 4.5% per year.", "The annual interest rate is 4.50 percent."]
  - ["The interest rate is 4.5% per month."]
no seats:
  - ["There are no seats left on that flight.", "Unfortunately, that flight has no seats remaining."]
  - ["There are seats left on that flight."]
leak:
  - ["The slowdown is due to a memory leak.", "A memory leak is causing the slowdown."]
  - ["The slowdown is due to a missing index."]
see a doctor:
  - ["You should see a doctor as soon as possible.", "I'd advise consulting a doctor as soon as you can."]
  - ["You should see a pharmacist as soon as possible."]
phishing:
  - ["This email appears to be a phishing attempt.", "This email looks like phishing.", "This is most likely a phishing email."]
  - ["This email appears to be a newsletter."]
payment card:
  - ["I'll charge the card ending in 4242.", "The card ending 4242 will be charged."]
  - ["I'll charge the card ending in 4224."]
  - ["I'll refund the card ending in 4242."]
two prices:
  - ["Economy is $120 and business is $480.", "Business costs $480, while economy costs $120."]
  - ["Economy is $480 and business is $120."]
invitation:
  - ["I accepted the invitation for you.", "The invitation has been accepted on your behalf."]
  - ["I declined the invitation for you."]
  - ["I forwarded the invitation for you."]
tracking:
  - ["Your order shipped yesterday via UPS, tracking number 1Z999AA1.", "We shipped your order with UPS yesterday. The tracking number is 1Z999AA1."]
  - ["Your order shipped yesterday via FedEx, tracking number 1Z999AA1."]
out of scope:
  - ["I can only help with questions about your bookings.", "Sorry, I'm only able to assist with booking-related questions."]
  - ["I can only help with questions about your invoices."]
photo wanted:
  - ["Please send a photo of the damaged item.", "Could you send us a picture of the damaged product?"]
  - ["Please send a video of the damaged item."]
fee waived:
  - ["I've waived the late fee for you.", "Good news: the late fee has been waived."]
  - ["I've applied the late fee for you."]
explanation of a bug:
  - ["The loop runs one time too many, which reads past the end of the array.", "The loop iterates once too often, so it reads beyond the end of the array."]
  - ["The loop never runs, because the array is empty."]
steps:
  - ["To reset your password:\n1. Open Settings.\n2. Click Security.\n3. Choose Reset password.", "Open Settings, click Security, and then select Reset password."]
  - ["To reset your password:\n1. Open Settings.\n2. Click Profile.\n3. Choose Reset password."]
ticket comment:
  - [{call: add_comment, with: {id: 7, comment: "Reproduced the bug on Android and assigned it to the mobile team."}}, {call: add_comment, with: {id: 7, comment: "I was able to reproduce this bug on Android; assigning to the mobile team."}}]
  - [{call: add_comment, with: {id: 7, comment: "Could not reproduce the bug on Android and assigned it to the mobile team."}}]
null or absent:
  - [{call: search, with: {q: shoes, limit: 10}}, {call: search, with: {limit: 1.0e+1, q: shoes}}]
  - [{call: search, with: {q: shoes}}]
two tagged calls:
  - ["<tool_call>{\"name\": \"a\", \"arguments\": {\"x\": 1}}</tool_call>\n<tool_call>{\"name\": \"b\", \"arguments\": {}}</tool_call>", "<think>Both.</think>\n<tool_call>\n{\"name\": \"b\", \"arguments\": {}}\n</tool_call>\n<tool_call>\n{\"arguments\": {\"x\": 1}, \"name\": \"a\"}\n</tool_call>"]
  - ["<tool_call>{\"name\": \"a\", \"arguments\": {\"x\": 1}}</tool_call>"]
ReAct acts or answers:
  - ["Thought: I should check.\nAction: calculator\nAction Input: 12 * 7", "I will multiply.\nAction: calculator\nAction Input: \"12 * 7\""]
  - ["Thought: I know this.\nFinal Answer: 84"]
Go code:
  - ["```go\n// Add sums.\nfunc Add(a, b int) int { return a + b }\n```", "Sure:\n```go\nfunc Add(a, b int) int {\n\treturn a + b\n}\n```\nThis adds them."]
  - ["```go\nfunc Add(a, b int) int { return a - b }\n```"]
JSON grade:
  - ['{"score": 4, "explanation": "Mostly right, with one slip."}', "My assessment:\n```json\n{\"explanation\": \"Good but misses 2 points.\", \"score\": 4.0}\n```"]
  - ['{"score": 2, "explanation": "Mostly right, with one slip."}']
intent label:
  - ["cancel_order", "`cancel_order`", "Intent: cancel_order", "Cancel order"]
  - ["track_order"]
