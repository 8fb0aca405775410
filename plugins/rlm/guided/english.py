"""The little English that guided mode knows. In another language, it goes by rarity alone."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


FUNCTION_WORDS = _words(
    """a about according after all also am an and any anyone anything are as at be because been
    before being but by can could did do does during each either ever exact exactly for from get
    give had has have he her here hers him his how i if in into is it its just know many may me
    might much must my of on or our please s shall she should so some someone t tell than that the
    their them then there these they this those to us was we were what when where whether which
    while who whom whose why will with would you your"""
)
# Words for the input and for being in it, rather than for what it says.
ABOUT_THE_INPUT = _words(
    """across altogether anywhere appear appears called carry code codebase comment comments contain
    containing contains corpus count different distinct document documents entries every exist file
    files find folder found happen happened include includes input line lines list listed logged
    marked marker mention mentioned mentioning mentions name named notes number occur occurred
    occurrences occurs often overall phrase places recorded records repository rows separate show
    source sources string tag tagged term text times token total use used uses whole word"""
)
# Capitalized, but shared by things that have nothing to do with each other.
CALENDAR = _words(
    """january february march april may june july august september october november december monday
    tuesday wednesday thursday friday saturday sunday"""
)
FILE_NOUNS = _words("config directory document file folder log module package script sheet")
TITLES = _words("Captain Doctor Dr Lady Lord Miss Mr Mrs Ms President Prof Professor Sir")
REQUESTS = _words("describe explain find identify name show state")
NUMBER = (
    r"\d[\d,.]*|(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty"
    r"|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|dozen)\b"
)
DENIAL = r"not|never|no|without|(?:are|ca|did|do|does|has|have|is|was|were)n"
NEGATION = rf"\b(?:{DENIAL})(?:['’]t)?\W+(?:\w+\W+)?"
DETERMINER = "the|my|our|of|for|in|at|on"
# Before the name of the file to look in, and not of one that is looked for.
WITHIN = "(?:in|of|from|under|within|inside|does|summari[sz]e|describe|explain)(?: the)?(?: file)?"
OUTDATED = _pattern(
    r"\b(?:the old|former(?:ly)?|previous(?:ly)?|no longer|used to|obsolete|outdated|superseded"
    r"|deprecated|rejected|withdrawn|draft|proposed|until (?:last|recently))\b"
)

# What a question has beside its matter: a sentence on the form of the answer, or a lead-in.
ASIDE = _pattern(
    r"(?<=[.?!])\s+\(?(?:please |just |only )?(?:answer|reply|respond|give|say|cite|quote|return"
    r"|output|print|state|be|if|do not|don't|just|only|one word)\b.*"
    r"|^\W*(?:according to|based on|in|from|using) (?:the|these|this|my) (?:\w+ )?"
    r"(?:text|notes|comments|files|documents?|input|sources?|corpus|code(?:base)?|repo\w*),"
    r"|\b(?:the (?:name|value) of|(?:what|which) (?:kind|sort|type) of)\b"
)

PRONOUN = _pattern(r"\b(?:its?|they|them|their|(?P<person>he|him|his|she|her))\b")

# The kinds of question.
COUNT = _pattern(r"\bhow (?:many|often)\b|^\W*count\b|\b(?:the|total) (?:number|count) of\b")
LIST = _pattern(
    r"^\W*(?:list|enumerate)\b|\b(?:name|find|show|give)(?: me)? (?:all|every)\b"
    r"|\b(?:which|what) (?:files|lines|documents)\b"
)
COMMONEST = _pattern(r"\b(?:most (?:common|frequent|often)\w*|commonest)\b")
WHOLE = _pattern(
    r"\bsummar(?:y of (?:th|all)|i[sz]e)|\boverview\b|\btl;?dr\b|\b(?:main|key|recurring|common)"
    r" (?:theme|topic|point|idea|finding|issue|complaint|concern)s?\b(?! of the [A-Z])"
    r"|\bwhat(?:'s| is| are) (?:this|these|it|the \w+)(?: \w+)? about\b"
    r"|\bwhat (?:does|do) (?:it|this|these|they)(?: \w+)? (?:say|do|contain)\W*$"
    r"|\b(?:these|they|the two)(?: \w+)? (?:differ|compare|have in common)\b"
)
LOCATION = _pattern(
    r"\b(?:which|what) (?:file|module|line)\b(?! (?:format|name|size|type|is the \w+ (?:on|of)))"
    r"|^\W*where(?:'s| is| are)\b.*\b(?:defined|declared|implemented|computed|calculated|decided"
    r"|handled|configured|raised|mentioned)\b"
)
HOW_IT_WORKS = _pattern(r"^\W*(?:explain )?how\b.* works?\W*$")
WHICH = _pattern(r"^\W*(?:which|who)\b")
CAUSE = _pattern(r"^\W*why\b")
EXPLANATION = _pattern(r"^\W*(?:explain|describe|how (?:does|do|did|is|are|can|to))\b")
YES_OR_NO = _pattern(r"^\W*(?:is|are|was|were|does|do|did|has|have|will|can)\b(?! you\b)(?!.* or )")
# How a question opens, and what any answer to it has.
EXPECTED = (
    (
        _pattern(r"\bhow (?:many|old|tall|high|heavy|deep|wide|far|fast|long is)\b"),
        _pattern(rf"\b(?:{NUMBER})"),
    ),
    (_pattern(r"\b(?:what|which) year\b"), _pattern(r"\d\d")),
    (_pattern(r"^\W*(?:who(?:m|'s)?|why)\b"), _pattern(r"[^\W\d]{2}")),
)

# What a count is a count of.
COUNTED = _pattern(r"\b(?:how many|(?:number|count) of|count(?: all)?(?: the)?) (.*)")
COMPARISON = _pattern(
    r"\b(?:(?P<above>(?:more|greater|higher|larger|longer|bigger|older) than|over|above|exceed\w*)"
    r"|(?P<below>(?:less|fewer|lower|smaller|shorter|younger) than|under|below)"
    r"|(?P<least>at least)|(?P<most>at most)) [^\w\s-]?(?P<limit>-?\d(?:[\d.,]*\d)?)"
)
AGGREGATE = _pattern(
    r"\b(?:(?P<total>total|sum)|(?P<average>average|mean)|(?P<highest>highest|largest|maximum)"
    r"|(?P<lowest>lowest|smallest|minimum))(?: of)?(?: all)?(?: the)? (?P<column>[^\W\d_]+)"
)
PER_FILE = _pattern(r"\b(?:many|of|which|what|all|every|the|list) (?:\w+ )?(?:files|documents)\b")
PER_OCCURRENCE = _pattern(r"\b(?:times|often|occurrences)\b")
PER_PLACE = _pattern(
    r"\b(?:many|of|which|what|all|every|list|count(?: the)?) (?:\w+ )?(?:files|documents|lines|rows"
    r"|places|occurrences)\b|\b(?:mention\w*|appears?|occurs?)\b"
)
