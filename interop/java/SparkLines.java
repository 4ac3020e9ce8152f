import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.StringJoiner;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Runs one Spark SQL statement for each line of input, so that a whole test needs
 * one JVM. It answers "row TEXT" for each row, then "done" or "error TEXT".
 * Settings are system properties.
 */
public class SparkLines {
  public static void main(String[] args) throws Exception {
    PrintStream out = System.out;
    System.setOut(System.err);
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.sparkContext().setLogLevel("ERROR");
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; out.flush()) {
      try {
        for (Row row : spark.sql(line).collectAsList()) {
          StringJoiner cells = new StringJoiner(",");
          for (int i = 0; i < row.size(); i++) {
            cells.add(row.isNullAt(i) ? "" : row.get(i).toString());
          }
          out.println("row " + cells);
        }
        out.println("done");
      } catch (Exception e) {
        out.println("error " + e.toString().replace('\n', ' '));
      }
    }
  }
}
