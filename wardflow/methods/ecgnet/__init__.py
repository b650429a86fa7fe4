"""The black-box ECG predictor: a multi-label convolutional network that takes masks."""
