import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Runs the real Debezium for cdc's tests and benchmarks. It obeys the lines of its standard input, answers each with one
 * line, and stops cleanly at their end:
 *
 * <pre>
 * values PROPERTIES FILE     start a connector that appends one value a line, without schemas
 * messages PROPERTIES FILE   the same, with {"Topic", "Key", "Value", "Headers"} a line, keys and values with schemas
 * stop                       stop the connectors, which store their offsets
 * convert FILE FILE          read such messages with Kafka Connect's JsonConverter, and write what it makes of them
 * </pre>
 */
public class Runner {
    static final ObjectMapper JSON = new ObjectMapper();
    static final List<AutoCloseable> running = new ArrayList<>();

    public static void main(String[] args) {
        try (var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            System.out.println("ready");
            for (String line; (line = commands.readLine()) != null; System.out.println("ok")) {
                String[] words = line.split("\t");
                switch (words[0]) {
                    case "values", "messages" -> start(words[0].equals("messages"), Path.of(words[1]), Path.of(words[2]));
                    case "stop" -> stop();
                    case "convert" -> convert(Path.of(words[1]), Path.of(words[2]));
                    default -> throw new IllegalArgumentException(line);
                }
            }
            stop();
        } catch (Exception failure) {
            fail(failure);
        }
        System.exit(0);
    }

    static void fail(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    static JsonConverter converter(boolean schemas, boolean forKeys, String replaceNulls) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", schemas, "replace.null.with.default", replaceNulls), forKeys);
        return converter;
    }

    static void start(boolean whole, Path settings, Path file) throws IOException {
        var properties = new Properties();
        try (var reader = Files.newBufferedReader(settings)) {
            properties.load(reader);
        }
        String replaceNulls = properties.getProperty("value.converter.replace.null.with.default", "true");
        JsonConverter keys = converter(whole, true, replaceNulls), values = converter(whole, false, replaceNulls);
        var out = new BufferedOutputStream(Files.newOutputStream(file, StandardOpenOption.CREATE, StandardOpenOption.APPEND), 1 << 16);
        DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> consumer = (events, committer) -> {
            try {
                for (var event : events) {
                    SourceRecord record = event.value();
                    byte[] value = values.fromConnectData(record.topic(), record.valueSchema(), record.value());
                    if (whole) {
                        writeLine(out, message(record, keys.fromConnectData(record.topic(), record.keySchema(), record.key()), value));
                    } else if (value != null) {
                        writeLine(out, value);
                    }
                    committer.markProcessed(event);
                }
                out.flush();
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
            committer.markBatchFinished();
        };
        var engine = DebeziumEngine.create(Connect.class).using(properties).notifying(consumer).using((success, message, failure) -> {
            if (!success) {
                fail(new IllegalStateException(message, failure));
            }
        }).build();
        var thread = new Thread(engine);
        thread.start();
        running.add(() -> {
            engine.close();
            thread.join();
            out.close();
        });
    }

    static void stop() throws Exception {
        for (var connector : running) {
            connector.close();
        }
        running.clear();
    }

    /** Headers are spelt by Kafka Connect's default converter for them. */
    static byte[] message(SourceRecord record, byte[] key, byte[] value) throws IOException {
        ObjectNode message = JSON.createObjectNode().put("Topic", record.topic()).put("Key", text(key)).put("Value", text(value));
        ObjectNode headers = message.putObject("Headers");
        try (var converter = new SimpleHeaderConverter()) {
            for (Header header : record.headers()) {
                headers.put(header.key(), text(converter.fromConnectHeader(record.topic(), header.key(), header.schema(), header.value())));
            }
        }
        return JSON.writeValueAsBytes(message);
    }

    static void convert(Path from, Path to) throws IOException {
        JsonConverter converter = converter(true, false, "false");
        try (var out = new BufferedOutputStream(Files.newOutputStream(to))) {
            for (String line : Files.readAllLines(from)) {
                ObjectNode message = (ObjectNode) JSON.readTree(line);
                for (String part : List.of("Key", "Value")) {
                    JsonNode given = message.get(part);
                    SchemaAndValue read = converter.toConnectData("", given.isNull() ? null : given.asText().getBytes(UTF_8));
                    message.put(part, text(converter.fromConnectData("", read.schema(), read.value())));
                }
                writeLine(out, JSON.writeValueAsBytes(message));
            }
        }
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, UTF_8);
    }

    static void writeLine(OutputStream out, byte[] line) throws IOException {
        out.write(line);
        out.write('\n');
    }
}
