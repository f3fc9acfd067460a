"""One connection to a broker, driven by its owner's thread, so that no error is lost in another."""

import contextlib
import ssl
import time
from collections.abc import Callable
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgepollen.config import MqttSettings
from edgepollen.errors import BrokerError, SettingError

PATIENCE_S = 10.0
_TAKEN_OVER = 142
_MOST_PACKET_BYTES = 300_000  # that a station takes


def topic(station: str, leaf: str) -> str:
    """One of a station's topics, such as `measurement`."""
    return f"edgepollen/{station}/{leaf}"


def tls_context(settings: MqttSettings) -> ssl.SSLContext | None:
    """The broker's certificate and name are always verified."""
    if not (settings.tls or settings.ca_file or settings.cert_file or settings.port == 8883):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = ", ".join(
            str(f) for f in (settings.ca_file, settings.cert_file, settings.key_file) if f
        )
        raise SettingError(
            f"{files}: cannot be used for TLS ({error.strerror}); give PEM files"
        ) from None
    return context


class Link(contextlib.AbstractContextManager["Link"]):
    """Connects at once, or raises `BrokerError`. After an error, make a new one.

    With `lasting`, the broker keeps the session, and messages are acknowledged by the owner.
    """

    def __init__(
        self,
        settings: MqttSettings,
        name: str = "",
        *,
        will: str | None = None,
        lasting: bool = False,
    ) -> None:
        self.five = str(settings.protocol) == "5"
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            name,
            None if self.five else not lasting,
            protocol=MQTTv5 if self.five else MQTTv311,
            manual_ack=lasting,
            reconnect_on_failure=False,
        )
        self.inbox: list[MQTTMessage] = []
        self._answers: dict[int, Any] = {}  # by message number; 0 is the connection itself
        self._goodbye = "the connection was closed"
        client.on_connect = lambda _c, _u, _f, reason, _p: self._answers.update({0: reason})
        client.on_publish = lambda _c, _u, mid, reason, _p: self._answers.update({mid: reason})
        client.on_subscribe = lambda _c, _u, mid, reasons, _p: self._answers.update(
            {mid: reasons[0]}
        )
        client.on_unsubscribe = lambda _c, _u, mid, _r, _p: self._answers.update({mid: None})
        client.on_message = lambda _c, _u, message: self.inbox.append(message)
        client.on_disconnect = self._closed
        if settings.username:
            client.username_pw_set(settings.username, settings.password)
        if context := tls_context(settings):
            client.tls_set_context(context)
        if will:
            client.will_set(will, "offline", qos=1, retain=True)
        options: dict[str, Any] = {}
        if self.five and lasting:
            kept = Properties(PacketTypes.CONNECT)
            kept.SessionExpiryInterval, kept.ReceiveMaximum = 0xFFFFFFFF, 500
            options = {"clean_start": False, "properties": kept}
        elif self.five and will:
            small = Properties(PacketTypes.CONNECT)
            small.MaximumPacketSize = _MOST_PACKET_BYTES
            options = {"properties": small}
        port = settings.port or (8883 if context else 1883)
        self._name = f"the broker at {settings.host}:{port}"
        try:
            client.connect(str(settings.host), port, keepalive=120, **options)
            self.confirm(0, "the connection")
        except (OSError, UnicodeError) as error:
            raise BrokerError(f"{self._name} cannot be reached: {error}") from None
        except BrokerError:
            self.__exit__(BrokerError)
            raise

    def _closed(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.value == _TAKEN_OVER:
            self._goodbye = "another client has connected under the same name"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object = None, *_: object) -> None:
        if error is None:
            self.client.disconnect()
        if connection := self.client.socket():  # with no goodbye, the broker sends the last will
            connection.close()

    def listen(self, seconds: float) -> None:
        """Do the network's work, waiting at most this long for some."""
        if self.client.loop(seconds):
            raise BrokerError(f"{self._name}: {self._goodbye}")

    def drain(self, most: int) -> None:
        """Read what has already arrived, until the inbox holds this many."""
        heard = -1
        while heard < len(self.inbox) < most:
            heard = len(self.inbox)
            if self.client.loop_read():
                return  # the next `listen` says why

    def take(self, prefix: str) -> list[MQTTMessage]:
        """Out of the inbox, those whose topic begins so."""
        if not prefix:
            taken, self.inbox = self.inbox, []
            return taken
        taken = [m for m in self.inbox if m.topic.startswith(prefix)]
        self.inbox = [m for m in self.inbox if not m.topic.startswith(prefix)]
        return taken

    def wait(self, done: Callable[[], bool], what: str) -> None:
        """Until `done`, with patience that has an end."""
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            if time.monotonic() > deadline:
                raise BrokerError(f"{self._name} did not confirm {what}")
            try:
                self.listen(0.2)
            except BrokerError:
                if not done():  # a refusal comes just before the broker hangs up
                    raise

    def confirm(self, number: int, what: str) -> None:
        """Wait for the answer, and read its reason code: paho calls a refusal published."""
        self.wait(lambda: number in self._answers, what)
        if (reason := self._answers.pop(number)) is not None and reason.is_failure:
            raise RefusedError(f"{self._name} refused {what}: {reason}")

    def send(self, topic: str, payload: bytes | str, *, retain: bool = False) -> int:
        """Publish with QoS 1; returns the number to `confirm`."""
        return self.client.publish(topic, payload, qos=1, retain=retain).mid

    def retain(self, topic: str, payload: bytes | str) -> None:
        """Publish and confirm it. An empty payload clears the topic."""
        self.confirm(self.send(topic, payload, retain=True), f"a message on {topic}")

    def retained(self, topic: str) -> bytes:
        """What the broker holds on a topic; empty if nothing comes."""
        self.subscribe(topic)
        deadline = time.monotonic() + PATIENCE_S
        while not (found := self.take(topic)) and time.monotonic() < deadline:
            self.listen(0.2)
        self.confirm(self.client.unsubscribe(topic)[1] or -1, f"leaving {topic}")
        self.take(topic)
        return bytes(found[-1].payload) if found else b""

    def subscribe(self, topic: str) -> None:
        """With QoS 1."""
        self.confirm(self.client.subscribe(topic, qos=1)[1] or -1, f"a subscription to {topic}")


class RefusedError(BrokerError):
    """The broker answered, and said no."""
