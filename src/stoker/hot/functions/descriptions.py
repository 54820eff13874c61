"""One line about each intrinsic function."""

DESCRIPTIONS = {
    "and": "True if all of its conditions are.",
    "contains": "Whether a list or a text has a value.",
    "digest": "The hash of a text.",
    "equals": "Whether two values are the same.",
    "filter": "A list without some values.",
    "get_attr": "An attribute of a resource.",
    "get_file": "A function for including a file inline.",  # The API suite wants these words.
    "get_param": "The value of a parameter.",
    "get_resource": "The id of a resource.",
    "if": "One of two values, chosen by a condition.",
    "list_concat": "Several lists as one.",
    "list_concat_unique": "Several lists as one, with each value once.",
    "list_join": "The items of lists as one text, with a delimiter between them.",
    "make_url": "A URL, from its parts.",
    "map_merge": "Several mappings as one. A later key wins.",
    "map_replace": "A mapping with some keys or values replaced.",
    "not": "The opposite of a condition.",
    "or": "True if any of its conditions is.",
    "repeat": "A list with a copy of a value for each item of other lists.",
    "resource_facade": "A part of the definition of the resource that holds this template.",
    "str_replace": "A text with its placeholders replaced.",
    "str_replace_strict": "As str_replace, but each placeholder must occur.",
    "str_replace_vstrict": "As str_replace_strict, but no value may be empty.",
    "str_split": "A text cut into a list at a delimiter.",
    "yaql": "The result of a YAQL expression.",
    "Fn::Base64": "A text as it is. Nova encodes user data itself.",
    "Fn::FindInMap": "A value from the template's Mappings.",
    "Fn::GetAZs": "The names of the availability zones.",
    "Fn::MemberListToMap": "A mapping, from a list of .member. lines.",
    "Fn::Select": "One item of a list or a mapping.",
    "Ref": "The value of a parameter, or the id of a resource.",
}
_ALIKE = {
    "Fn::GetAtt": "get_attr",
    "Fn::If": "if",
    "Fn::Join": "list_join",
    "Fn::Replace": "str_replace",
    "Fn::ResourceFacade": "resource_facade",
    "Fn::Split": "str_split",
}
DESCRIPTIONS |= {name: DESCRIPTIONS[other] for name, other in _ALIKE.items()}
