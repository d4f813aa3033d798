"""Sets topics up and looks at them, without the seconds that a JVM takes to start."""

import uuid
from collections.abc import Mapping

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from harness.process import PATIENCE_S, wait_until


def unique_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


class Admin:
    def __init__(self, bootstrap: str, login: Mapping[str, str] | None = None) -> None:
        # It may outlast its topics and its broker, and must neither bring the first back nor complain of the second.
        quiet = {"allow.auto.create.topics": False, "log_level": 2}
        self.client = AdminClient({"bootstrap.servers": bootstrap, **quiet, **(login or {})})

    def create_topic(self, partitions: int, configs: dict[str, str] | None = None, replicas: int = 1) -> str:
        """Makes a topic with a name of its own, and returns that once the topic takes produces."""
        topic = unique_name("topic")
        wanted = NewTopic(topic, partitions, replicas, config=configs or {})
        self.client.create_topics([wanted])[topic].result(PATIENCE_S)
        # Kafka answers when the controller has decided, which is before the broker leads the partitions.
        wait_until(f"the leaders of {topic}", lambda: self.is_led(topic, partitions))
        return topic

    def delete_topic(self, topic: str) -> None:
        self.client.delete_topics([topic])[topic].result(PATIENCE_S)

    def end_offsets(self, topic: str, partitions: int) -> list[int]:
        wanted = [TopicPartition(topic, partition) for partition in range(partitions)]
        answers = self.client.list_offsets({partition: OffsetSpec.latest() for partition in wanted})
        return [answers[partition].result(PATIENCE_S).offset for partition in wanted]

    def is_led(self, topic: str, partitions: int) -> bool:
        try:
            return self.end_offsets(topic, partitions) == [0] * partitions
        except KafkaException:
            return False
