"""A web page as its reader sees it."""

import html
import re


def words(page):
    return " ".join(html.unescape(re.sub("(?s)<style>.*</style>|<[^>]*>", " ", page)).split())
