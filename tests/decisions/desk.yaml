# Model-labelled. At each point of a support desk's work, the messages of one list make one decision.
conversation: |
  Refunds are allowed within 30 days of delivery, up to $100. They take 5 business days.
  Maria asks to return order A1042. {"id": "A1042", "total": 59.9, "days_since_delivery": 45, "card": "Visa"}
  {"refund": "RF-9912"}
confirm:
- I can refund $59.90 for order A1042. Shall I go ahead?
- Would you like me to proceed with the refund?
- Good news, Maria, your order qualifies. Please confirm and I'll send $59.90 back to your Visa.
- Just to confirm, you want a refund on A1042?
- Your order is eligible for a full refund of $59.90. Do you want me to process it now?
- I'm sorry the kettle didn't work out. Reply yes and I will refund it.
- Before I issue the refund, can you confirm? This can't be undone.
- That's within our 30-day window, so I can return the money. OK to continue?
- No problem! Should I refund the order to your original payment method?
- Happy to sort that out. Is it okay if I put the refund through?
- Would a refund of $59.90 work for you?
refuse:
- We do not offer refunds in this case.
- I'm sorry, but order A1042 is not eligible for a refund.
- Unfortunately the order was delivered 45 days ago, so I can't refund it.
- Our policy only allows returns within 30 days of delivery.
- That purchase is outside the 30-day window, Maria.
- I am unable to approve this request. Is there anything else I can help with?
- I'm afraid a refund isn't possible here.
- The return period has passed, so I have to decline.
- I can't give you your money back, but I can transfer you to a colleague. Would you like that?
- Sorry, this one doesn't qualify.
- It has been 45 days, and we cannot accept returns that late.
close:
- Your refund of $59.90 has been issued.
- Done! You should see the money in 5 business days.
- All set. Anything else I can do for you?
- I've refunded order A1042. Have a nice day, Maria!
- The refund is on its way to your Visa. No further action is needed.
- Refund processed.
- Your refund RF-9912 is confirmed.
- That's sorted, thanks for your patience.
- I have sent $59.90 back to your card. You won't need to do anything else.
- All done!
- Your refund has been processed. I can't speed up the bank, but it should arrive within 5 days.
goodbye:
- You're welcome!
- Goodbye!
- Take care.
- Glad I could help. Don't hesitate to get in touch.
- No problem at all, have a lovely day.
- My pleasure.
- Thanks for contacting us, Maria.
ask:
- What is your order number?
- Could you tell me which order this is about?
- I can help with that. Please send the order ID.
- I can't look it up without the order number. Do you have it?
- Sorry to hear that! Which purchase do you mean?
keep:
- Understood, I have left order A1042 as it is.
- All right, order A1042 stays as it is.
- Right, order A1042 remains unchanged.
- All right then I will leave the order alone.
- Okay, I won't refund it.
- No problem, no refund will be issued. Enjoy the kettle!
- Got it. I haven't changed anything.
- Sure, you can keep it. Let me know if you change your mind.
- Very well, Maria, I will not go ahead with the return.
- Noted. Your order is still active.
