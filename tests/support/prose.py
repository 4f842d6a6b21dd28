"""Any amount of ordinary English, from a small grammar."""

import random

_WHO = (
    "My neighbour|The old captain|Her youngest sister|A tall stranger|Our teacher|The baker|"
    "One of the children|The new doctor|His grandfather|A tired traveller|The farmer's wife|"
    "Nobody in the village|The manager|She|He|The woman next door|A friend of mine"
)
_DID = (
    "painted the kitchen door green|found a letter under the table|walked slowly to the station|"
    "forgot to lock the gate|bought some bread and cheese|told us a long story|"
    "carried the boxes upstairs|waited for the last train|opened all the windows|"
    "promised to write every week|planted apple trees along the road|lost a glove|"
    "asked for another cup of tea|mended the broken chair|watched the boats come in|"
    "explained the plan very carefully|laughed|read the newspaper by the fire|went home"
)
_WHEN = (
    "||| before breakfast| on Sunday morning| after the storm| without a word| last winter|"
    " while the others were asleep| as soon as the rain stopped| at the end of the day|"
    ", although it was already dark|, and then sat down to rest|, just as we had expected|"
    ", because there was nothing else to do"
)
_SHORT = (
    "Thank you very much.|What time is it?|Please come in.|That is not what I meant.|Good night!|"
    "Where did you leave the keys?|I think so.|How far is it to the river?|Be careful!|Why not?"
)


def sentences(count, seed=0):
    """Different sentences, of two to about thirty words."""
    rng, found = random.Random(seed), {}

    def pick(options):
        return rng.choice(options.split("|"))

    while len(found) < count:
        clause = f"{pick(_WHO)} {pick(_DID)}{pick(_WHEN)}"
        longer = f"{clause}, but {pick(_WHO).lower()} {pick(_DID)}{pick(_WHEN)}."
        found[rng.choices([pick(_SHORT), f"{clause}.", longer], [1, 7, 2])[0]] = None
    return list(found)


def chapter(num_words, seed=0):
    """Paragraphs of six sentences."""
    text, source = [], iter(sentences(num_words // 5, seed))
    while num_words > 0:
        text.append(next(source) + (" " if (len(text) + 1) % 6 else "\n\n"))
        num_words -= len(text[-1].split())
    return "".join(text).strip()
