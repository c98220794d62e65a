"""The figures of the MEDA paper's Tables 1, 2, 3 and 5, with the networks in the order below."""

NETWORKS = ("dnn", "din", "dien", "mimn", "adfm")

AUC = {
    "amazon": {
        "One epoch": (0.8355, 0.8477, 0.8529, 0.8686, 0.8428),
        "MEDA": (0.8450, 0.8617, 0.8602, 0.8861, 0.8507),
        "Incremental MEDA": (0.8446, 0.8588, 0.8587, 0.8832, 0.8516),
    },
    "taobao": {
        "One epoch": (0.8714, 0.8804, 0.9032, 0.9392, 0.9462),
        "MEDA": (0.9034, 0.9265, 0.9262, 0.9500, 0.9568),
        "Incremental MEDA": (0.9054, 0.9321, 0.9281, 0.9565, 0.9549),
    },
}

# The change from one epoch, as the paper has it. Its losses seem to be half the usual log loss.
LOG_LOSS_CHANGE = {
    "amazon": {
        "MEDA": (-0.0089, -0.0081, -0.0053, -0.0116, -0.0049),
        "Incremental MEDA": (-0.0094, -0.0076, -0.0052, -0.0104, -0.0048),
    },
    "taobao": {
        "MEDA": (-0.0290, -0.0488, -0.0239, -0.0118, -0.0104),
        "Incremental MEDA": (-0.0313, -0.0543, -0.0242, -0.0148, -0.0102),
    },
}

# By the share of the rows. None: 16 epochs were not enough.
EPOCHS_NEEDED = {
    "amazon": {0.5: (10, 4, None, 4, 7), 0.25: (None,) * 5, 0.125: (None,) * 5},
    "taobao": {0.5: (2, 2, 3, 3, 2), 0.25: (4, 3, 6, 13, 2), 0.125: (7, 7, 16, None, 3)},
}

LIFETIME_VALUE_AUC = {"One epoch": 0.8184, "MEDA": 0.8248, "Incremental MEDA": 0.8233}
