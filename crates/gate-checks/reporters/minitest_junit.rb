# Loaded into every Ruby process of a check. Makes minitest write JUnit XML, if the process loads it.
module GatehouseJunit
  ELEMENTS = []

  def self.format_attribute(text)
    text.to_s.scrub.gsub(/[[:cntrl:]]/, " ").gsub(/[&<>"]/) { |character| "&##{character.ord};" }
  end

  # Prepended to the reporter that forwards each result to all the others.
  module Reporter
    def start
      @gatehouse_is_outermost = !ENV.key?("GATEHOUSE_IN_RUNNER")
      ENV["GATEHOUSE_IN_RUNNER"] = "1"
      super
    end

    def record(result)
      if @gatehouse_is_outermost
        outcome = result.skipped? ? "<skipped/>" : result.passed? ? "" : "<failure/>"
        # A spec's method is named `test_0001_description`, after its position.
        name = GatehouseJunit.format_attribute(result.name.sub(/\Atest_\d{4}_/, ""))
        class_name = GatehouseJunit.format_attribute(result.klass)
        ELEMENTS << [result.name, %(<testcase classname="#{class_name}" name="#{name}">#{outcome}</testcase>\n)]
      end
      super
    end

    def report
      if @gatehouse_is_outermost
        path = File.join(ENV.fetch("GATEHOUSE_JUNIT"), "#{Process.pid}.xml")
        File.write(path, "<testsuites>\n#{ELEMENTS.sort.map(&:last).join}</testsuites>\n")
      end
      super
    end
  end

  # Requiring minitest here would load it before Bundler has selected its version.
  TracePoint.new(:end) do |trace|
    if Module.instance_method(:name).bind(trace.self).call == "Minitest::CompositeReporter"
      trace.self.prepend(Reporter)
      trace.disable
    end
  end.enable
end
