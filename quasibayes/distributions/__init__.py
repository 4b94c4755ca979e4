"""The one reader of distributions, with priors, samples and posteriors."""
