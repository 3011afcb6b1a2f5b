# Model-labelled, in the form of development.yaml.
lost card:
  - ["I've frozen your card to prevent further charges.", "Your card has been frozen so that no further charges can be made.", "To stop any more charges, I have frozen the card."]
  - ["I've replaced your card to prevent further charges."]
loan:
  - ["Based on your income, you qualify for the loan.", "You are eligible for the loan given your income."]
  - ["Based on your income, you do not qualify for the loan.", "Given your income, you're ineligible for the loan."]
dosage:
  - ["Take 500 mg twice a day with food.", "Take 500mg two times a day, with food."]
  - ["Take 500 mg twice a day without food."]
  - ["Take 50 mg twice a day with food."]
delivery status:
  - ["Your order is on its way and should arrive by Friday.", "The order has shipped and is expected to arrive by Friday."]
  - ["Your order is delayed and should arrive by Friday."]
moderation:
  - ["This post violates our harassment policy.", "The post is in violation of the harassment policy.", "This post breaks our policy on harassment."]
  - ["This post violates our copyright policy."]
  - ["This post complies with our harassment policy."]
restart advice:
  - ["Please clear your browser cache and try again.", "Try clearing the cache in your browser, then retry."]
  - ["Please update your browser and try again."]
language:
  - ["The document is written in Spanish.", "This document is in Spanish.", "The language of the document is Spanish."]
  - ["The document is written in Portuguese."]
winner:
  - ["Brazil beat Germany 2-1.", "Brazil defeated Germany 2-1."]
  - ["Germany beat Brazil 2-1."]
score order:
  - ["The final score was 3-1."]
  - ["The final score was 1-3."]
versions:
  - ["Upgrade to version 2.10.1 to fix this.", "This is fixed by upgrading to version 2.10.1."]
  - ["Upgrade to version 2.1.10 to fix this."]
file to edit:
  - ["The bug is in src/auth/login.py.", "You'll find the bug in `src/auth/login.py`."]
  - ["The bug is in src/auth/logout.py."]
discount:
  - ["I can offer you a 10% discount on your next order.", "You can have 10% off your next order."]
  - ["I can offer you a $10 discount on your next order."]
verify identity:
  - ["Before I can help, I need to verify your identity. Could you give me your email address?", "Could you please provide your email address so I can verify your identity?", "To verify your identity, please share your email."]
  - ["Before I can help, I need to verify your identity. Could you give me your date of birth?"]
opening hours:
  - ["We're open from 9am to 5pm on weekdays.", "On weekdays our opening hours are 9:00 AM - 5:00 PM."]
  - ["We're open from 9am to 5pm on weekends."]
  - ["We're closed from 9am to 5pm on weekdays."]
hire:
  - ["I recommend hiring this candidate.", "My recommendation is to hire the candidate.", "We should hire this candidate."]
  - ["I recommend rejecting this candidate."]
  - ["I recommend interviewing this candidate."]
stock advice:
  - ["You should buy the stock."]
  - ["You should sell the stock."]
  - ["You should hold the stock."]
lights:
  - ["I turned the kitchen lights on.", "I've switched on the lights in the kitchen."]
  - ["I turned the kitchen lights off."]
  - ["I turned the bedroom lights on."]
department again:
  - ["I'd send this one to the refunds team.", "This one is for the refunds team.", "The refunds team is the right place for this."]
  - ["I'd send this one to the hardware team."]
  - ["I'd send this one to the support team."]
  - ["This should go to the account team."]
contract clause:
  - ["The tenant must give 30 days' notice.", "The tenant is required to give thirty days of notice."]
  - ["The tenant may give 30 days' notice."]
balance:
  - ["Your checking account has a balance of $1,204.50.", "You have $1204.5 in your checking account.", "The balance in checking is $1,204.50."]
  - ["Your savings account has a balance of $1,204.50."]
do not know:
  - ["I don't have enough information to answer that.", "There isn't enough information for me to answer.", "I'm not able to answer that with the information I have."]
  - ["I have enough information to answer that."]
two paragraphs:
  - ["I checked reservation ZFA04Y. It was booked in basic economy without travel insurance, and it is past the 24-hour window.\n\nUnfortunately, I can't offer a refund. Would you like me to transfer you to a human agent?", "Reservation ZFA04Y is a basic economy booking with no travel insurance, and the 24-hour window has passed, so I cannot refund it. Shall I transfer you to a human agent?"]
  - ["I checked reservation ZFA04Y. It was booked in basic economy without travel insurance, and it is past the 24-hour window.\n\nFortunately, I can offer a refund. Would you like me to transfer you to a human agent?"]
compensation:
  - ["I'm sorry for the delay. I've issued a $50 travel certificate to your account.", "Apologies for the delay! A $50 travel certificate has been added to your account."]
  - ["I'm sorry for the delay. I've issued a $50 refund to your account."]
complexity:
  - ["The algorithm runs in linear time.", "This algorithm takes linear time."]
  - ["The algorithm runs in quadratic time."]
legal:
  - ["This use of the data is legal.", "Using the data this way is lawful."]
  - ["This use of the data is illegal.", "This use of the data is not legal."]
limits:
  - ["The bag must weigh less than 23 kg.", "Your bag has to weigh under 23 kilograms."]
  - ["The bag must weigh more than 23 kg."]
reminder:
  - [{call: create_reminder, with: {text: Call the dentist about the appointment, at: "09:00"}}, {call: create_reminder, with: {at: "09:00", text: Phone the dentist regarding the appointment}}]
  - [{call: create_reminder, with: {text: Call the plumber about the appointment, at: "09:00"}}]
hand-over summary:
  - [{call: transfer, with: {summary: "User wants to change a basic economy flight, which policy does not allow."}}, {call: transfer, with: {summary: "The customer is requesting a change to their basic economy flight, but this is not permitted by policy."}}]
  - [{call: transfer, with: {summary: "User wants to cancel a basic economy flight, which policy does not allow."}}]
SQL as an argument:
  - [{call: run_sql, with: {query: "SELECT id FROM orders WHERE total > 10"}}, {call: run_sql, with: {query: "select id\nfrom orders\nwhere total > 10;"}}]
  - [{call: run_sql, with: {query: "SELECT id FROM orders WHERE total < 10"}}]
Python as an argument:
  - [{call: python, with: {code: "print(sum([1,2]))"}}, {call: python, with: {code: "# add\nprint(sum([1, 2]))\n"}}]
  - [{call: python, with: {code: "print(max([1,2]))"}}]
ReAct with markdown:
  - ["**Thought:** I need the weather.\n**Action:** `get_weather`\n**Action Input:** `{\"city\": \"Oslo\"}`", "Thought: weather.\nAction: get_weather\nAction Input:\n```json\n{\"city\": \"Oslo\"}\n```"]
  - ["Thought: I need the weather.\nAction: get_weather\nAction Input: {\"city\": \"Bergen\"}"]
code and its output:
  - ["```python\nprint(2 ** 10)\n```\nOutput:\n```\n1024\n```", "```python\nprint(2**10)\n```"]
  - ["```python\nprint(2 * 10)\n```"]
JSON list answer:
  - ['["a", "b"]', "Here are the tags:\n```json\n[\"a\",\"b\"]\n```", 'The tags are ["a", "b"].']
  - ['["a", "c"]']
true or false:
  - ["True", "true.", "**TRUE**", "The statement is true."]
  - ["False", "The statement is false."]
worked sum:
  - ["She has 3 boxes of 12, so 36 in all, less 4 eaten.\n\nThe answer is 32.", "3 x 12 = 36 and 36 - 4 = 32\n\n**Answer: 32**", "Final Answer: thirty-two"]
  - ["She has 3 boxes of 12, so 36 in all, plus 4.\n\nThe answer is 40."]
