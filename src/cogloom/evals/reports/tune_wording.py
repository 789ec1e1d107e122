"""The words for what `tune` found, which the terminal and the viewer's page share.

They live here because `viewer` may not import `tuning`.
"""

VERDICTS = {
    "better": "That is a real gain.",
    "worse": "It is worse, so keep the original.",
    "noise": "That is noise: nothing shows that the new graph is better.",
}
NO_CHANGE = "No change scored better than the graph as it is."
