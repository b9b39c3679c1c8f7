"""The HTML report: one file that opens offline.

views       A result as a *view*: a dict of the words, tables and figures that a template needs.
page        A view rendered by one of the templates, and written to a file.
"""
