- id: double-charge
  input: My card was charged twice for one order.
  expected: billing
- id: late-parcel
  input: My parcel has not moved for a week.
  expected: shipping
- id: app-crash
  input: The app closes as soon as I open it.
  expected: technical
- id: delivery-fee
  input: Why does my invoice show a delivery fee?
  expected: billing
  tags: [borderline]
