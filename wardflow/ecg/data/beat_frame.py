"""The frame of a representative beat: one second at 100 Hz, with the R peak at 0.4 s."""

BEAT_SAMPLES = 100
R_INDEX = 40

# A cycle is cut in the quiet stretch between the T wave and the next P wave.
SHARE_BEFORE_R = 0.4
