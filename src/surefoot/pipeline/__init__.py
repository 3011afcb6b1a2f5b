"""What happens around one model call, whichever entrance it came through.

`core` builds the stages and `exchange` takes a call through them: `tracking` finds its run, `injection`
adds guidelines, the entrance sends it, `drawing` steadies the reply, and `recording` stores the step.
"""
