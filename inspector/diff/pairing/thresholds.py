"""Every number that pairing decides by, with its reason.

A distance is the relative L2 distance between two previews. A gain is in powers of ten.
"""

# Equal

# The error that a few operations in each type can make by rounding alone.
ROUNDING = 1e-5
COARSE_ROUNDING = {"float16": 2e-3, "bfloat16": 1.6e-2}
# Of two partners that are both equal, neither is nearer within this factor, or below this error.
AS_EQUAL, LAST_PLACES = 2, 1e-6
# One position or one length equals another by chance.
FEWEST_INTEGERS = 2

# Near

# Unrelated tensors are about 1.4 apart, and one layer of int8 moves a tensor by a few hundredths.
CLOSE = 0.1
# Farther than this, only the operator or the effect can speak for a partner.
PLAUSIBLE = 0.3
# With no graph to confirm it, a partner must be this many times nearer than the next.
LEAD = 2
# Weights of fewer elements correlate by chance.
SMALLEST_WEIGHT = 16

# Where to look

# Steps below the last partners: enough for a fused normalisation or attention.
HOPS = 16
# Bounds the search below a tensor that much of the graph reads.
MOST_BELOW = 300
# Each proposal that is tried by its effect costs a few runs of nodes.
SHORTLIST = 3
# And these of the ones that the same operators read, as they do after a fused operator.
SHORTLIST_BY_READERS = 2
# Channels move in signals, images and volumes.
HIGHEST_RANK = 5
# A converter may have made one node of every two.
STEPS_PER_STEP = 2
# How many more steps than the candidate the reference may spend on a region.
EXTRA_STEPS = 12
EXTRA_STEPS_IF_FUSED = 40

# Two tensors are in the same place if the same operators follow them, this many steps down.
FUTURE = 6
# In a chain of many equal layers, only the places just below the last pairs are looked at.
MOST_PLACES = 16

# Effect

# A tenfold fall is no chance. A twofold one is clear. Within a tenth, nothing has got worse.
DECISIVE_GAIN = 1.0
CLEAR_GAIN = 0.3
HARMLESS_GAIN = -0.05
# Below this, distances differ by rounding only, and their logarithms would be noise.
SMALLEST_DISTANCE = 1e-6
# The descendants that show an effect: the first few, from among this many steps.
MOST_DESCENDANTS = 6
MOST_STEPS = 16
# Steps of other branches that are worth running to see one more descendant.
MOST_DETOUR = 24
# A descendant takes a proposal over if it is nearer by a tenth, and not plainly unrelated.
NEARER, RELATED = 0.9, 0.5
# Or if it is about as near, and has no better partner of its own.
AS_NEAR, LOOSELY_RELATED = 1.2, 0.7

# Errors that are taken back

# What is left of a later fault's error, when it is fed the earlier one's.
TAKEN_BACK = 0.3
# What a factor for each channel leaves of an error: quantisation may lie on top.
SCALED_FIT = 0.2
# Enough to get from a value projection, through the attention, to the projection after it.
MOST_UNPAIRED = 24
