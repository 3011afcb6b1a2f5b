"""One module for each way to learn a guideline. `surefoot.kinds` lists them."""
