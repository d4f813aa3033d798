import org.apache.kafka.clients.admin.NewTopic;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;

/**
 * A Spring Boot application that makes its own topics, and prints each delivery to its listener.
 *
 * <p>An order is "number failures": the listener throws on that many attempts. Arguments are Spring's properties.
 */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class Orders {
    public static void main(String[] arguments) {
        SpringApplication.run(Orders.class, arguments);
    }

    @Bean
    NewTopic topic() {
        return TopicBuilder.name("orders").partitions(3).replicas(3).build();
    }

    @RetryableTopic(
            attempts = "3",
            backOff = @BackOff(delay = 100, multiplier = 2),
            numPartitions = "3",
            replicationFactor = "3")
    @KafkaListener(topics = "orders", groupId = "shop")
    void take(
            String order,
            @Header(KafkaHeaders.RECEIVED_TOPIC) String topic,
            @Header(name = RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS, required = false) Integer attempt) {
        System.out.println("delivered " + topic + " " + order);
        if ((attempt == null ? 1 : attempt) <= Integer.parseInt(order.split(" ")[1])) {
            throw new Refusal(order);
        }
    }

    @DltHandler
    void bury(String order, @Header(KafkaHeaders.RECEIVED_TOPIC) String topic) {
        System.out.println("delivered " + topic + " " + order);
    }

    private static final class Refusal extends RuntimeException {
        private static final long serialVersionUID = 1;

        Refusal(String order) {
            super("refused " + order);
        }
    }
}
