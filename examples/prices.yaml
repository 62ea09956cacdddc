# Made-up prices of a whole GPU for an hour.
A100-80GB: 2
H100-SXM-80GB: 4
currency: USD
