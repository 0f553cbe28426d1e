"""Playwright's assertions. Importing it takes long, so that waits until a test has a browser."""


def expect(subject):
    from playwright.sync_api import expect

    return expect(subject)
