"""EnvEdit's offline edits, and the networks behind them."""
