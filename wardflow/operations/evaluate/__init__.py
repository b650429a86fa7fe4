"""A version judged on a labelled export: at another hospital, beside other scores, or as it was logged."""
