"""Value added: noisy estimates of many units, shrunk towards a regression."""
