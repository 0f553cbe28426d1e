"""Tasks that a worker finds by their import paths, and that print, raise and return all that they are given."""

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, PrivateAttr


class Account(BaseModel):
    user: str
    password: str
    _token: str = PrivateAttr("")


@dataclass
class Card:
    holder: str
    api_key: bytes


class Login(NamedTuple):
    user: str
    password: str


class Text(str):
    pass


def pay(account, card, login, passphrase, *credentials):
    print(account, account._token, card, card.api_key.decode(), login.password, passphrase, credentials)
    return [account, card, login, passphrase, credentials]


def connect(host, password):
    raise ConnectionError(f"{host} refused {password}")


def unlock(door, password):
    pass
