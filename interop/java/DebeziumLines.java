import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Properties;

/**
 * Runs one of Debezium's connectors for each file of properties that is named, in one
 * JVM. Each adds its messages' values to FILE.jsonl, a line for each; a tombstone is null.
 */
public class DebeziumLines {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      Properties properties = new Properties();
      properties.load(Files.newBufferedReader(Path.of(file)));
      Path lines = Path.of(file + ".jsonl");
      DebeziumEngine<?> engine = DebeziumEngine.create(Json.class)
          .using(properties)
          .using((DebeziumEngine.CompletionCallback) (succeeded, message, cause) -> {
            new Exception(message, cause).printStackTrace();
            Runtime.getRuntime().halt(1);
          })
          .notifying(event -> append(lines, event.value()))
          .build();
      new Thread(engine).start();
    }
  }

  private static void append(Path lines, String value) {
    try {
      Files.writeString(lines, value + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
