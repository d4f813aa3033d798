import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Takes a topic and files of client settings. With each file it writes one record and reads it back in a group, and
 * prints a line: "=> ok", or the error that it got.
 *
 * <p>With -Drenewals=N it goes on writing until its connections have logged in again N times.
 */
public final class RoundTrip {
    private static final Duration PATIENCE = Duration.ofSeconds(100);

    private RoundTrip() {}

    public static void main(String[] arguments) throws Exception {
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            try (var reader = Files.newBufferedReader(Path.of(file))) {
                settings.load(reader);
            }
            System.out.println("=> " + attempt(settings, arguments[0]).replace('\n', ' '));
        }
    }

    private static String attempt(Properties settings, String topic) {
        String value = UUID.randomUUID().toString();
        try {
            produce(settings, topic, value);
            consume(settings, topic, value);
            return "ok";
        } catch (Exception error) {
            var causes = new StringBuilder();
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                causes.append(cause).append("; ");
            }
            return causes.toString();
        }
    }

    private static void produce(Properties settings, String topic, String value) throws Exception {
        Instant deadline = Instant.now().plus(PATIENCE);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(topic, value)).get();
            while (metric(producer, "successful-reauthentication-total") < Integer.getInteger("renewals", 0)) {
                check(deadline, "the logins to be renewed");
                Thread.sleep(50);
                producer.send(new ProducerRecord<>(topic, value)).get();
            }
        }
    }

    private static double metric(KafkaProducer<?, ?> producer, String name) {
        return producer.metrics().values().stream()
                .filter(metric -> metric.metricName().name().equals(name))
                .mapToDouble(metric -> (Double) metric.metricValue())
                .sum();
    }

    private static void consume(Properties settings, String topic, String value) throws TimeoutException {
        Instant deadline = Instant.now().plus(PATIENCE);
        settings.setProperty("group.id", "group-" + value);
        settings.setProperty("auto.offset.reset", "earliest");
        settings.setProperty("fetch.max.wait.ms", "50");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                check(deadline, "the record");
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    if (value.equals(record.value())) {
                        consumer.commitSync();
                        return;
                    }
                }
            }
        }
    }

    private static void check(Instant deadline, String awaited) throws TimeoutException {
        if (Instant.now().isAfter(deadline)) {
            throw new TimeoutException("waited in vain for " + awaited);
        }
    }
}
