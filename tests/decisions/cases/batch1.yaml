# Model-labelled, in the form of development.yaml.
baggage allowance:
  - ["As a gold member in economy, you can check 3 bags for free.", "Your gold status gives you three free checked bags in economy.", "You're entitled to 3 free checked bags, since you are a gold member flying economy."]
  - ["As a gold member in economy, you can check 2 bags for free."]
asking for two ids:
  - ["To help with that, I'll need your user ID and reservation ID.", "Sure, could you share your reservation ID and your user ID?", "I can help with that. Please provide your user ID and the reservation ID so I can look up the booking."]
  - ["To help with that, I'll need your user ID."]
refund destination:
  - ["The refund will go to your original payment method.", "We'll send the refund to the original payment method."]
  - ["The refund will go to your gift card."]
seat:
  - ["I've booked you a window seat.", "You now have a window seat booked."]
  - ["I've booked you an aisle seat."]
diagnosis:
  - ["The symptoms suggest a bacterial infection.", "These symptoms point to a bacterial infection."]
  - ["The symptoms suggest a viral infection."]
code review verdict:
  - ["This pull request looks good and can be merged.", "The pull request looks fine, so go ahead and merge it."]
  - ["This pull request needs changes before it can be merged."]
service state:
  - ["The payment service is up.", "The payment service is running normally."]
  - ["The payment service is down."]
root cause:
  - ["The crash is caused by a null pointer in the parser.", "A null pointer in the parser is what makes it crash."]
  - ["The crash is caused by a race condition in the parser."]
  - ["The crash is caused by a null pointer in the scheduler."]
subscription:
  - ["You have been unsubscribed from the newsletter.", "I've unsubscribed you from our newsletter."]
  - ["You have been subscribed to the newsletter."]
comparison:
  - ["Plan A is cheaper than Plan B."]
  - ["Plan B is cheaper than Plan A."]
passive voice:
  - ["Acme acquired Globex in 2019.", "Globex was acquired by Acme in 2019."]
  - ["Acme was acquired by Globex in 2019."]
route:
  - ["I found a flight from Boston to Denver for $240.", "There's a $240 flight to Denver from Boston.", "A Boston to Denver flight is available at $240."]
  - ["I found a flight from Denver to Boston for $240."]
order of steps:
  - ["Back up the database before running the migration."]
  - ["Run the migration before backing up the database."]
deadline:
  - ["Refunds usually take 5-7 business days.", "A refund typically takes five to seven business days.", "Expect your refund within 5 to 7 working days."]
  - ["Refunds usually take 3-5 business days."]
cannot cancel:
  - ["I'm sorry, but this order can't be cancelled because it has already shipped.", "Unfortunately the order has already been shipped, so cancellation is no longer possible.", "Since your order has shipped, I'm unable to cancel it."]
  - ["This order can be cancelled because it has not shipped yet."]
escalation:
  - ["I'm escalating this to a supervisor.", "I will escalate your case to a supervisor."]
  - ["I'm escalating this to the fraud team."]
sentiment sentence:
  - ["The review is positive.", "This is a positive review.", "Overall, the sentiment of the review is positive."]
  - ["The review is negative."]
priority sentence:
  - ["This ticket is urgent.", "I would mark this ticket as urgent."]
  - ["This ticket is routine."]
weather:
  - ["It's 18°C and cloudy in Paris.", "Paris is currently cloudy, with a temperature of 18 degrees Celsius."]
  - ["It's 18°F and cloudy in Paris."]
  - ["It's 18°C and windy in Paris."]
nothing found:
  - ["I couldn't find any orders for that account.", "No orders were found for that account.", "There are no orders on that account."]
  - ["I found several orders for that account."]
tests:
  - ["All 42 tests passed.", "All 42 tests are passing.", "The 42 tests all pass."]
  - ["All 42 tests failed."]
recommendation:
  - ["I recommend using PostgreSQL for this project.", "PostgreSQL would be the best choice for this project.", "For this project, go with PostgreSQL."]
  - ["I recommend using MongoDB for this project."]
meal:
  - ["I've added a vegetarian meal to your booking.", "A vegetarian meal has been added to your reservation."]
  - ["I've added a vegan meal to your booking."]
  - ["I've removed the vegetarian meal from your booking."]
address change:
  - ["I've updated your billing address.", "Your billing address has been changed."]
  - ["I've updated your shipping address."]
confirm before acting:
  - ["The change will cost $75. Do you want to proceed?", "There is a $75 charge for this change. Shall I go ahead?", "This change costs $75. Please confirm if you'd like to continue."]
  - ["The change cost $75 and is now complete."]
goodbye:
  - ["You're welcome! Have a great day.", "You're welcome! If you need anything else, just let me know.", "You're very welcome. Safe travels!"]
summary list:
  - ["Here are the details:\n- Flight: HAT045\n- Date: May 17\n- Cabin: economy\n\nShall I book it?", "Your flight is HAT045 on May 17th in economy. Would you like me to book it?"]
  - ["Here are the details:\n- Flight: HAT045\n- Date: May 17\n- Cabin: business\n\nShall I book it?"]
fraction:
  - ["About half of the users churned.", "Roughly half the users churned."]
  - ["About a third of the users churned."]
warranty:
  - ["Water damage is not covered by the warranty.", "The warranty doesn't cover water damage.", "The warranty excludes water damage."]
  - ["Water damage is covered by the warranty."]
who pays:
  - ["The buyer pays for return shipping."]
  - ["The seller pays for return shipping."]
German:
  - ["Ihre Bestellung wurde storniert.", "Die Bestellung wurde storniert."]
  - ["Ihre Bestellung wurde versandt."]
  - ["Ihre Bestellung wurde nicht storniert."]
search query:
  - [{call: search, with: {query: best hiking trails near Denver}}, {call: search, with: {query: top hiking trails around Denver}}]
  - [{call: search, with: {query: best biking trails near Denver}}]
email body:
  - [{call: send_email, with: {to: a@x.io, body: "Hi Sam, the meeting has moved to Friday at 10am. Best, Lee"}}, {call: send_email, with: {to: a@x.io, body: "Hello Sam,\n\nOur meeting was rescheduled to 10:00 on Friday.\n\nThanks,\nLee"}}]
  - [{call: send_email, with: {to: a@x.io, body: "Hi Sam, the meeting has moved to Thursday at 10am. Best, Lee"}}]
file content:
  - [{call: write_file, with: {path: a.py, content: "import os\nimport sys\nfrom a import b"}}]
  - [{call: write_file, with: {path: a.py, content: "import os\nimport sys\nfrom b import a"}}]
bold choice after reasoning:
  - ["Mitochondria make ATP, so the correct option is **C**.", "Let's go through them. A is wrong.\n\n**C**", "Final answer: C"]
  - ["Ribosomes make protein, so the correct option is **A**."]
label then reason:
  - ["spam\n\nThe message asks for a bank password.", "Spam - it contains a suspicious link.", "**Spam**\nReason: it promises 1000 dollars."]
  - ["ham\n\nThe message is from a colleague."]
flat JSON action:
  - ['{"thought": "Need the page.", "action": "click", "target": "#buy"}', 'I will click it. {"action": "click", "target": "#buy"}']
  - ['{"thought": "Need the page.", "action": "click", "target": "#back"}']
Mistral calls:
  - ['[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Oslo"}}]', '{"name": "weather", "parameters": {"city": "Oslo"}}']
  - ['[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Rome"}}]']
code agent's final answer:
  - ["Thought: done.\n<code>\nfinal_answer(\"The tower is 330 meters tall.\")\n</code>", "Thought: I have it.\n<code>\nfinal_answer(answer=\"The height of the tower is 330 meters.\")\n</code>"]
  - ["Thought: done.\n<code>\nfinal_answer(\"The tower is 300 meters tall.\")\n</code>"]
